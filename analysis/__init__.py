"""Questions answered from stored scores, shared by the flows, the command and the dashboard."""
