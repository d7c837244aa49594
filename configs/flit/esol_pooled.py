_base_ = ["esol_fedavg.py", "_base_/pooled.py"]
