import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

// It runs from the top of the checkout, since eslint checks nothing above its working folder.
export default defineConfig({
  files: ["tests/explorer/src/**/*.ts", "indexer/assets/explorer.js"],
  extends: [typescript.configs.strictTypeChecked, typescript.configs.stylisticTypeChecked],
  languageOptions: { parserOptions: { project: "tsconfig.json", tsconfigRootDir: import.meta.dirname } },
});
