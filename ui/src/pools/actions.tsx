// What can be done to a pool, from its list and from its own page.

import { useNavigate } from "react-router";

import { useChange } from "../api/change";
import type { Schemas } from "../api/client";
import { editor, type Tagged } from "../api/entries";
import { confirmLoss, openDialog } from "../parts/dialogs";
import { pathTo, useTenant } from "../shell/place";
import { PoolForm, ScaleForm } from "./PoolForm";

const STOPPING =
  "Statements and transactions that have not ended within a minute are cut off, and temporary tables are lost.";

export function usePoolActions() {
  const [tenant, navigate] = [useTenant(), useNavigate()];
  const toggle = useChange((change: () => Promise<unknown>) => change());

  return (pool: Tagged<Schemas["Pool"]>): Record<string, () => void> => {
    const [{ name }, { patch, remove }] = [pool, editor("pool", tenant, pool)];
    const resume = () => toggle.mutate(() => patch({ suspended: false }));
    const suspend = () =>
      confirmLoss(`Suspend the pool ${name}?`, {
        verb: "Suspend",
        losses: ["Its nodes stop now, and whenever it is idle. The next statement waits for them to start."],
        act: () => patch({ suspended: true }),
      });
    return {
      Scale: () => openDialog(`Scale ${name}`, <ScaleForm pool={pool} />),
      Edit: () => openDialog(`Edit ${name}`, <PoolForm pool={pool} />),
      ...(pool.suspended ? { Resume: resume } : { Suspend: suspend }),
      Drain: () =>
        confirmLoss(`Drain the pool ${name}?`, {
          verb: "Drain",
          losses: ["It goes down to no nodes, and serves nothing until it is scaled up again.", STOPPING],
          act: () =>
            patch({ roleDistribution: { dual: 0, readonly: 0, writeonly: 0 }, minNodes: null, maxNodes: null }),
        }),
      Delete: () =>
        confirmLoss(`Delete the pool ${name}?`, {
          verb: "Delete",
          losses: [
            "Its sessions end, and their open transactions are rolled back.",
            "Every user's and group's grant on this pool is removed.",
            `The database ${pool.tenantDb} and its data are kept.`,
          ],
          act: async () => {
            await remove();
            await navigate(pathTo(tenant, "pools"));
          },
        }),
    };
  };
}
