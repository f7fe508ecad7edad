from .markup import copyable as copyable
