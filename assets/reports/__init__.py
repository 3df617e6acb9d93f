"""The report: tables and plots read from the catalog, as HTML, CSV and LaTeX."""
