_base_ = ["clintox_fedavg.py", "_base_/pooled.py"]
