// The kubeconfig, with the switch that client-go has for HTTP/2 and this client lacks.

import { KubeConfig } from "@kubernetes/client-node";

class Http1Config extends KubeConfig {
  override createDispatcherOptions(
    ...parameters: Parameters<KubeConfig["createDispatcherOptions"]>
  ): ReturnType<KubeConfig["createDispatcherOptions"]> {
    const options = super.createDispatcherOptions(...parameters);
    if (options.type === "agent") {
      Object.assign(options.connect, { allowH2: false });
    }
    return options;
  }
}

export function loadConfig(): KubeConfig {
  const config = process.env.DISABLE_HTTP2 ? new Http1Config() : new KubeConfig();
  config.loadFromDefault();
  return config;
}
