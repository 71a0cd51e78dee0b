"""The unattended run, and the baselines that it is judged against."""
