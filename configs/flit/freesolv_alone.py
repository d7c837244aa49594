_base_ = ["freesolv_fedavg.py", "_base_/alone.py"]
