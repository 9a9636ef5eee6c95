"""One reader for each format. It gives episodes (`Demonstration`) or named series (`Channel`)."""
