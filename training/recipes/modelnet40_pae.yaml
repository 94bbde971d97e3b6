# The PAE paper's set-up, which wants a GPU. A cosine replaces its halving on test plateaus.
data:
  name: modelnet40
  points: 1024
  sampler: random
  augment: {rotate: any, jitter: 0.02}
network:
  backbone: pae
  head: {widths: [512, 256], dropout: 0.6}
schedule: {epochs: 250, batch_size: 32, optimiser: sgd, learning_rate: 0.001, warm_up: 0, weight_decay: 0}
