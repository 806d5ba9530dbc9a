// The words for what an entry of the audit log holds.

import type { Schemas } from "../api/client";
import type { Tone } from "../parts/cells";

export const WIRES: Record<Schemas["Wire"], string> = { flight: "Flight SQL", quack: "Quack", api: "Console or API" };

export const KINDS: Record<Schemas["AuditKind"], string> = {
  statement: "Statement",
  login: "Login",
  change: "Change",
  refusal: "Refused request",
  trial: "Try as user",
  upkeep: "Upkeep",
  dropped: "Lost entries",
};

export const OUTCOMES: Record<Schemas["AuditOutcome"], string> = {
  ok: "OK",
  denied: "Denied",
  failed: "Failed",
  cancelled: "Cancelled",
  uncommitted: "Not committed",
  rolled_back: "Rolled back",
  unknown: "Unknown",
  skipped: "Skipped",
};

export const TONES: Record<Schemas["AuditOutcome"], Tone> = {
  ok: "good",
  denied: "bad",
  failed: "waiting",
  cancelled: "idle",
  uncommitted: "waiting",
  rolled_back: "idle",
  unknown: "waiting",
  skipped: "idle",
};
