snapshot_add_pytest(test_python.py test_rust.py COST 100 TIMEOUT 1800)
