// Preloaded into a server that would listen on every interface. It gets a free loopback port
// instead, whose URL becomes the first line of standard output.

import { type AddressInfo, Server } from "node:net";

const listen = Reflect.get(Server.prototype, "listen") as (port: number, host: string) => Server;
const print = process.stdout.write.bind(process.stdout);
console.log = console.error;

Server.prototype.listen = function (this: Server) {
  this.once("listening", () => {
    print(`http://127.0.0.1:${String((this.address() as AddressInfo).port)}\n`);
  });
  return listen.call(this, 0, "127.0.0.1");
};
