// Prints the price of the function that a search finds, and then the tool's.

import { Toolbooth } from "toolbooth";

const registry = await Toolbooth.connect();
const [found] = await registry.search("repeat a text", { maxPrice: "0.5" });
console.log(found?.price, found?.price_per_call);
await registry.close();
