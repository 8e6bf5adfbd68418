"""What the results of `svm`, `svr` and `rq` share. Their losses are sums of hinges, and one solver fits them."""
