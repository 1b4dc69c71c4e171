"""What is played: the plan, its clips and their schedule. The recorder and the simulator share it."""
