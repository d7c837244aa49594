_base_ = ["bace_fedavg.py", "_base_/recommended.py"]
