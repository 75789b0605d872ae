snapshot_add_pytest(test_samples.py)
