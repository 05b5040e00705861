// The stories that need records. The last change them, which the others would notice.

import "./search.js";
import "./pages.js";
import "./hostile.js";
import "./live.js";
