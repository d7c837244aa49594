_base_ = ["lipophilicity_fedavg.py", "_base_/recommended.py"]
