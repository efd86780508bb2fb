groups:
  family: [kordi:amara]
  friends: [kordi:pedro, kordi:mei]
  colleagues: [slack:U042]

can-see:
  family:
    profile: full
    family: full
    health: full
    work: rough
  friends:
    profile: full
    profile/address: rough
    profile/birthday: rough
    work: rough
    work/salary: no
  colleagues:
    profile/languages: full
    work: full
    work/salary: no

# More that a policy can say. Try one with --dry-run:
#   doss revoke kordi:mei profile/birthday                   writes `never`: friends, except Mei
#   doss grant slack:U042 profile/address full --until 7d    writes `full until …`
#   doss grant anyone profile/languages full                 adds the group `public: [anyone]`
#   doss grant family '*' full                               writes `"*": full`: everything
#   doss group add colleagues 'any email:*@acme.example'     everyone at one company
#   doss group add friends family                            groups nest
