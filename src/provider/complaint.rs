//! What a pool manager says is wrong with a machine. It is the cause of a failure that no Node explains.

use serde_json::Value;

use crate::hold::Cause;

/// Reads MCM's last operation, or Cluster API's health check. Karpenter gives no reason of its own.
pub fn complaint(machine: &str) -> Option<Cause> {
    let machine: Value = serde_json::from_str(machine).ok()?;
    let status = &machine["status"];
    let (reason, message) = if let Some(operation) = status.get("lastOperation") {
        let code = operation.get("errorCode").filter(|code| *code != "");
        (code.unwrap_or(&status["currentStatus"]["phase"]), &operation["description"])
    } else {
        let has_failed = |it: &&Value| it["type"] == "HealthCheckSucceeded" && it["status"] == "False";
        let check = status["conditions"].as_array()?.iter().find(has_failed)?;
        (&check["reason"], &check["message"])
    };
    Some(Cause::of_manager(reason.as_str().unwrap_or_default(), message.as_str().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_pool_managers_word_is_read() {
        let word = |status: Value| complaint(&json!({"status": status}).to_string()).map(|cause| cause.to_string());
        let mcm = |code: &str| json!({"currentStatus": {"phase": "Failed"}, "lastOperation": {"errorCode": code, "description": "no GPU"}});
        assert_eq!(word(mcm("")).unwrap(), r#"pool manager (Failed): "no GPU""#);
        assert_eq!(word(mcm("ResourceExhausted")).unwrap(), r#"pool manager (ResourceExhausted): "no GPU""#);
        let check = json!({"type": "HealthCheckSucceeded", "status": "False", "reason": "NodeStartupTimeout"});
        assert_eq!(word(json!({"conditions": [check]})).unwrap(), "pool manager (NodeStartupTimeout)");
        assert_eq!(word(json!({"conditions": 7})), None);
    }
}
