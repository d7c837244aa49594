_base_ = ["bbbp_fedavg.py", "_base_/alone.py"]
