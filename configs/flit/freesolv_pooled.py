_base_ = ["freesolv_fedavg.py", "_base_/pooled.py"]
