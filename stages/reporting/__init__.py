"""The report: its figures, gallery and page."""
