"""All that has been run, as HTML, CSV and LaTeX."""
