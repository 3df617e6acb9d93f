"""Send served lists to where a shop reads them."""
