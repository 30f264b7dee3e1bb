// Every page, by its path. One with an icon is in the menu, and any other is `under` one that is.

import { accessLogPage, tokensPage } from "./access.js";
import { activityPage } from "./activity.js";
import { channelPage, channelsPage } from "./channels.js";
import { connectionsPage } from "./connections.js";
import { deadLettersPage } from "./dead-letters.js";
import { documentPage } from "./document.js";
import { documentsPage } from "./documents.js";
import { entitiesPage, entityPage } from "./entities.js";
import { generationsPage } from "./generations.js";
import { peoplePage, personPage } from "./people.js";
import { searchPage } from "./search.js";

export const PAGES = {
  search: { draw: searchPage, title: "Search", icon: "search" },
  channels: { draw: channelsPage, title: "Channels", icon: "channel" },
  channel: { draw: channelPage, title: "Channel", under: "channels" },
  people: { draw: peoplePage, title: "People", icon: "people" },
  person: { draw: personPage, title: "Person", under: "people" },
  documents: { draw: documentsPage, title: "Documents", icon: "doc" },
  document: { draw: documentPage, title: "Document", under: "documents" },
  names: { draw: entitiesPage, title: "Names", icon: "name" },
  name: { draw: entityPage, title: "Name", under: "names" },
  activity: { draw: activityPage, title: "Activity", icon: "pulse", admin: true },
  connections: { draw: connectionsPage, title: "Connections", icon: "link", admin: true },
  "dead-letters": { draw: deadLettersPage, title: "Dead letters", icon: "alert", admin: true },
  generations: { draw: generationsPage, title: "Generations", icon: "layers", admin: true },
  tokens: { draw: tokensPage, title: "Tokens", icon: "key", admin: true },
  "access-log": { draw: accessLogPage, title: "Access log", icon: "list", admin: true },
};
