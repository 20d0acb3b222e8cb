"""`make bench`: AX beside hcom and beside bare baselines, as ratios within one run."""
