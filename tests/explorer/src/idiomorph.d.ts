// The pages load the library as a plain script, before their own.

import type { Idiomorph as library } from "idiomorph";

declare global {
  const Idiomorph: typeof library;
}
