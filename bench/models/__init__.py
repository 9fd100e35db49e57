"""Models with real architectures, widths and quant mixes, and random weights."""
