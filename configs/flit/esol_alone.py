_base_ = ["esol_fedavg.py", "_base_/alone.py"]
