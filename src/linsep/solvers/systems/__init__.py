"""Ways to solve the Newton system (diag(p) + ZᵀDZ) δ = force."""
