_base_ = ["freesolv_fedavg.py", "_base_/recommended.py"]
