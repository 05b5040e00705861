import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig({
  ignores: ["src/api.d.ts"],
  files: ["src/**/*.ts"],
  extends: [typescript.configs.strictTypeChecked, typescript.configs.stylisticTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
});
