_base_ = ["tox21_fedavg.py", "_base_/recommended.py"]
