regraft format 1

(variance_arg:<state=float32@SERVER,x={float32}@CLIENTS> -> (let
  fc_variance_symbol_0=federated_mean(variance_arg[1]),
  fc_variance_symbol_1=federated_broadcast(fc_variance_symbol_0),
  fc_variance_symbol_2=federated_map(<
    comp#185f762e,
    federated_zip_at_clients(<variance_arg[1],fc_variance_symbol_1>)
  >),
  fc_variance_symbol_3=federated_mean(fc_variance_symbol_2)
 in <fc_variance_symbol_0,fc_variance_symbol_3>))

where

comp#185f762e = tensorflow base64"
  CuwCCid0eXBlLmdvb2dsZWFwaXMuY29tL3RlbnNvcmZsb3cuR3JhcGhEZWYSwAIKPQoUc2Vzc2lvbl90b2tlbl90ZW5zb3IS
  C1BsYWNlaG9sZGVyKgsKBWR0eXBlEgIwByoLCgVzaGFwZRICOgAKLgoFYXJnX3gSC1BsYWNlaG9sZGVyKgsKBWR0eXBlEgIw
  ASoLCgVzaGFwZRICOgAKLgoFYXJnX20SC1BsYWNlaG9sZGVyKgsKBWR0eXBlEgIwASoLCgVzaGFwZRICOgAKIQoDc3ViEgNT
  dWIaBWFyZ194GgVhcmdfbSoHCgFUEgIwAQoyCgVwb3cveRIFQ29uc3QqCwoFZHR5cGUSAjABKhUKBXZhbHVlEgxCCggBEgAq
  BAAAAEAKHwoDcG93EgNQb3caA3N1YhoFcG93L3kqBwoBVBICMAEKIgoISWRlbnRpdHkSCElkZW50aXR5GgNwb3cqBwoBVBIC
  MAEiAwinDBIcChoKCxIJCgdhcmdfeDowCgsSCQoHYXJnX206MBoOEgwKCklkZW50aXR5OjAyFnNlc3Npb25fdG9rZW5fdGVu
  c29yOjA=":(<x=float32,m=float32> -> float32)
