name: cities
source: connection://exports
warehouse: connection://lake
objectives: {cycle: 365d}
tables:
  city: {key: [id], history: all}
