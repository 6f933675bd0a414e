//! Real servers beside a real agent and its checks.
