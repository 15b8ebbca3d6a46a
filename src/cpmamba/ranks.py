"""One job split across the processes that `torchrun` starts."""
