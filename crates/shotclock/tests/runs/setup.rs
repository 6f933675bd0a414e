//! Installing what a project needs, before the agent.
