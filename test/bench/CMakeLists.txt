snapshot_add_pytest(test_demo.py test_benchmark.py COST 20)
