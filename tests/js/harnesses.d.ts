// The modules that a harness supplies to its plugins.
declare module "@earendil-works/pi-ai";
declare module "@github/copilot-sdk/extension";
declare module "@opentui/solid";
declare module "solid-js";
