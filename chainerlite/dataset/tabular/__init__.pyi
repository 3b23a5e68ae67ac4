from ._sources import DelegateDataset as DelegateDataset, from_data as from_data
