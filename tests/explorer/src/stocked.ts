// The stories that need records. The last adds a payment, which the others would count.

import "./search.js";
import "./pages.js";
import "./hostile.js";
import "./live.js";
