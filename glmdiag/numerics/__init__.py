"""What models share, on arrays: refitting, passes over rows, whitening, Newton's method, low-rank deletion."""
