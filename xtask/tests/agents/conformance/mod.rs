//! One suite for every kind of agent, in the full sandbox. Each scenario takes the kind.

mod clocks;
mod equipment;
mod export;
mod failures;
mod fallback;
mod model;
mod people;
mod review;
mod served;
mod sessions;
mod tasks;

/// The agent is the first process in its sandbox. Copilot refuses a command that would kill it.
const KILL_THE_AGENT: &str = "sleep 1; kill -KILL 2; sleep 600";

macro_rules! suite {
    ($($file:ident::$scenario:ident for $($kind:ident)*;)*) => {$(
        mod $scenario {$(
            #[test]
            fn $kind() {
                super::$file::$scenario(&stringify!($kind).replace('_', "-"));
            }
        )*}
    )*};
}

suite! {
    sessions::a_retry_is_the_next_turn_of_the_same_process_and_session for claude codex pi opencode gemini claude_acp copilot qwen;
    sessions::a_process_that_has_died_is_resumed_and_charged_once for claude codex pi opencode gemini claude_acp qwen;
    sessions::a_resumed_session_is_on_the_model_that_the_job_names_now for claude codex pi opencode gemini claude_acp copilot qwen;
    sessions::a_follow_up_has_the_history_and_a_fresh_session_has_a_handover for claude codex pi opencode gemini claude_acp copilot qwen;
    sessions::a_deleted_session_gives_a_fresh_start_that_says_so for claude codex pi opencode qwen;
    sessions::a_long_prompt_is_in_no_argv_and_is_no_command for claude codex pi opencode copilot qwen;
    sessions::a_sign_in_failure_is_named_at_once for claude codex pi opencode gemini claude_acp copilot qwen;
    sessions::nothing_survives_sigkill_of_the_runner for claude codex pi opencode copilot qwen;
    clocks::a_timeout_is_not_retried_and_a_valid_report_wins for claude codex pi opencode gemini claude_acp copilot qwen;
    clocks::each_clock_fires_under_its_own_name for claude codex pi opencode copilot qwen;
    clocks::a_silent_tool_and_long_thinking_outlive_idle for claude codex pi opencode copilot qwen;
    clocks::the_wrap_up_reaches_the_model for claude codex pi opencode copilot qwen;
    clocks::a_later_shell_sees_the_new_deadline_and_can_give_up for claude codex pi opencode gemini claude_acp qwen;
    clocks::spending_limits_stop_a_turn for claude codex pi opencode copilot qwen;
    model::each_failure_of_each_provider_has_its_one_reason for claude codex pi opencode gemini claude_acp copilot qwen;
    model::the_same_usage_costs_the_same_at_the_jobs_prices for claude codex pi opencode gemini claude_acp copilot qwen;
    model::the_same_usage_costs_the_same_at_the_agents_own_prices for claude pi opencode claude_acp;
    model::a_history_that_the_api_rejects_is_left_for_a_fresh_session for claude codex pi opencode copilot qwen;
    model::a_call_whose_arguments_come_slowly_is_progress for codex opencode copilot qwen;
    model::a_tools_own_requests_are_counted_and_capped for claude pi opencode qwen;
    model::the_effort_reaches_the_model for claude codex pi opencode gemini claude_acp copilot qwen;
    model::an_effort_that_the_model_lacks_is_an_error_before_any_prompt for opencode;
    tasks::a_server_gets_one_request_for_the_report for claude codex;
    tasks::a_silent_task_outlives_idle_and_its_end_opens_a_turn for claude codex;
    tasks::the_background_clock_fires for claude codex;
    people::a_wait_costs_nothing_and_a_denial_has_its_reason for claude codex pi opencode copilot qwen;
    people::an_approval_of_a_parked_run_is_good_for_one_call for claude codex pi opencode copilot qwen;
    people::a_message_in_mid_turn_arrives_once for claude codex pi opencode copilot qwen;
    people::a_run_is_recovered_and_then_resumed_with_its_history for claude codex pi opencode copilot qwen;
    people::a_usage_limit_is_waited_out for claude codex pi opencode copilot qwen;
    served::a_job_from_the_api_has_its_files_and_a_timeline for claude codex pi opencode copilot qwen;
    served::a_parked_session_goes_on_in_another_pod for claude codex pi opencode copilot qwen;
    served::a_follow_up_goes_on_in_another_pod for claude codex;
    export::an_export_passes_harbors_validator for claude codex pi opencode gemini claude_acp copilot qwen;
    equipment::instructions_skills_and_servers_reach_the_model for claude codex pi opencode gemini claude_acp copilot qwen;
    equipment::the_workspace_gives_what_project_config_says for claude codex pi opencode qwen;
    equipment::each_provider_is_reached_with_its_key for pi opencode copilot qwen;
    equipment::a_tool_finds_its_store_and_its_settings for claude codex pi opencode copilot qwen;
    fallback::codex_takes_over_when_the_credit_runs_out for claude pi;
    fallback::a_failed_check_escalates_in_the_same_session for claude codex;
    served::a_pod_is_cancelled_under_a_fallback_and_in_a_review_and_another_goes_on for claude;
    served::a_pod_that_is_killed_in_a_review_of_a_fallback_is_lost_and_leaves_nothing for claude;
    served::a_fallback_parks_and_goes_on_in_another_pod for claude;
    review::the_findings_of_codex_reach_the_live_session for claude;
    served::a_review_runs_in_a_pod_with_the_rubric_that_was_sent for claude;
    equipment::the_hosts_login_is_shared for codex pi opencode;
}
