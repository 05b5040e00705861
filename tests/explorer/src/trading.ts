// A registry in USDC with a running gateway. The commands add payments, which the accounts would count.

import "./accounts.js";
import "./commands.js";
