"""Published datasets: Amazon, Yelp and MMRec."""
