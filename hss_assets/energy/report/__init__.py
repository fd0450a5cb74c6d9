"""The annual report: its figures, and the page and the workbook that show them."""
