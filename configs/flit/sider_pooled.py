_base_ = ["sider_fedavg.py", "_base_/pooled.py"]
