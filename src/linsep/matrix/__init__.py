"""The few products that solvers and certificates need, once for each storage. Private."""
