//! Servers that run beside the agent and its checks.
