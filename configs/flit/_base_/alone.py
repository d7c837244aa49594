# One client with no others, and with the steps of all four. Try each: federation.only_client=0,1,2,3
_base_ = "rounds.py"

federation = dict(only_client=0, local_steps=60)
